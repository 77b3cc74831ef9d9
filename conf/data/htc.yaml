_target_: proxlab.data.imaging.htc.Helsinki
arc: 60 # degrees, of the validation and test scans; training draws its own
n_val: 8
n_test: 8
seed: ${seed}
