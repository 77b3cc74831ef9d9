_target_: proxlab.data.fmri.ukbb.UKBiobank
lam: ${lam}
lam_scale: signal
n_series: 8000 # at most, to train on; as many again test
n_frames: 250 # at most; the first of each scan
path: ??? # a folder of UK Biobank downloads, zipped or not
tr: null # seconds; needed only where the files leave it in doubt
subject: null # a participant's number, or a list
session: null # the imaging visit: 2 or 3
task: null # rest or task; null takes both
design: paper # or scan, which is that of proxlab-deconvolve
seed: ${seed}
