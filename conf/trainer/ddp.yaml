accelerator: auto
devices: auto # every GPU; on a CPU, give the number of processes
strategy: ddp_spawn # plain ddp would start the whole command again in each process
