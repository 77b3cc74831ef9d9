_target_: proxlab.data.fmri.bold_simulated.BoldSimulated
lam: ${lam}
lam_scale: signal
n_series: 8000 # to train on; as many again test
n_frames: 250
tr: 0.735 # seconds
snr: 0.0 # dB, before filtering
design: paper # or scan, which is that of proxlab-deconvolve
seed: ${seed}
