_target_: proxlab.data.fmri.bold.Bold
lam: ${lam}
lam_scale: signal
n_series: 8000 # at most, to train on; as many again test
n_frames: 250 # at most; the first of each scan
path: ??? # a folder of 4-D NIfTI scans, or a BIDS or fMRIPrep tree
mask: null # null finds each scan's mask, or computes one
tr: null # seconds; needed only where the files leave it in doubt
subject: null # these four take a label or a list of labels
session: null
task: null
space: null
design: paper # or scan, which is that of proxlab-deconvolve
seed: ${seed}
