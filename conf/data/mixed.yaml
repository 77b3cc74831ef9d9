_target_: proxlab.data.imaging.mixed.Mixed
path: null # CT slices to mix in, as for ct_images
exclude: [] # patients to leave out
families: [foam, grains, fibres, parts, dead_leaves, ellipses]
size: 256 # training draws sizes from 3/8 to 2 times this
views: 60 # of the validation and test scans, like noise; training draws its own
noise: 0.015
n_val: 16
n_test: 16
seed: ${seed}
