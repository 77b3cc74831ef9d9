_target_: proxlab.data.imaging.ellipses.Ellipses
size: 128
views: 30
noise: 0.015 # x = Au·(1 + noise·n)
n_val: 16
n_test: 16
seed: ${seed}
