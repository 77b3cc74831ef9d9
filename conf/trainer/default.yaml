# Arguments to Lightning's Trainer; add others with +trainer.NAME=VALUE.
accelerator: auto # a CUDA device if there is one, else the CPU
devices: 1
