_target_: toys.Pictures
side: 8
n_test: 3
