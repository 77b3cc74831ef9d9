_target_: proxlab.data.tv.simulated.Simulated
lam: ${lam}
lam_scale: signal
n: 2000 # signals; half of them test
k: 8
m: 5
nonzeros: 2
snr: 1.0 # dB
test_nonzeros: null # set these two to test away from the training set
test_snr: null
seed: ${seed}
