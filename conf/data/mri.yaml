_target_: proxlab.data.imaging.restoration.MRI
acceleration: 4 # one line of the Fourier transform in this many is measured
noise: 0.01 # its standard deviation, for images within [0, 1]
path: null # a folder of pictures, or an .npy of images; null generates them
size: 128
n_val: 16
n_test: 16
seed: ${seed}
