_target_: proxlab.data.imaging.lodopab.LoDoPaB
path: datasets/lodopab # where `make lodopab` puts it; the files may be zipped or not
observed: false # true takes the data set's own 1000-view sinograms at 362², instead of simulating
size: 128
views: 30
source_distance: null # from a fan beam's source to the axis, in image widths; null is a parallel beam
arc: null # degrees that the views cover; null is 180, or 360 for a fan
noise: 0.015
photons: null # in a ray through air; a number gives Poisson noise in place of `noise`
n_val: 16 # spread evenly over the part; null takes all of it
n_test: 16
seed: ${seed}
