_target_: proxlab.data.imaging.ellipses.Ellipses
size: 128
views: 30
source_distance: null # from a fan beam's source to the axis, in image widths; null is a parallel beam
arc: null # degrees that the views cover; null is 180, or 360 for a fan
noise: 0.015 # x = Au·(1 + noise·n)
photons: null # in a ray through air; a number gives Poisson noise in place of `noise`
n_val: 16
n_test: 16
seed: ${seed}
