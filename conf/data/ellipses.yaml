_target_: proxlab.data.imaging.ellipses.Ellipses
size: 128
views: 30
arc: 180 # degrees that the views cover
noise: 0.015 # x = Au·(1 + noise·n)
photons: null # in a ray through air; a number gives Poisson noise in place of `noise`
n_val: 16
n_test: 16
seed: ${seed}
