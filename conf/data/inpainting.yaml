_target_: proxlab.data.imaging.restoration.Inpainting
missing: 0.5 # the share of the pixels, picked at random
noise: 0.01 # its standard deviation, for images within [0, 1]
path: null # a folder of pictures, or an .npy of images; null generates them
size: 128
channels: 1 # 3 is colour
n_val: 16
n_test: 16
seed: ${seed}
