_target_: proxlab.data.tv.arrays.Arrays
lam: ${lam}
lam_scale: signal
path: ??? # an .npz file with A (m, k), x (n, m) and, if known, u (n, k)
n_train: null # the first rows, for training and validation; null is half
