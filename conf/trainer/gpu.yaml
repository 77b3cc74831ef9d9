accelerator: cuda
devices: 1
