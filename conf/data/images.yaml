_target_: proxlab.data.tv.images.Images
lam: ${lam}
lam_scale: signal
path: null # a folder of pictures to cut patches from; null draws random shapes
n: 64 # images; half of them test
size: 32 # pixels a side
dims: 2 # 3 is volumes of random solids
blur: 1.0 # the Gaussian's standard deviation in pixels; 0 is denoising
noise: 0.02 # its standard deviation, for images within [0, 1]
seed: ${seed}
