bold: ??? # 4-D NIfTI, CIFTI dtseries, or a CSV or TSV table with one row a frame
out: ??? # a folder
tr: null # seconds; null reads the sidecar or the header
mask: null # null finds fMRIPrep's, or computes one
confounds: null # a table with one row a frame
confound_columns: null # names, with * as a wildcard
hrf: null # a table of seconds and response; null is the canonical HRF
lam: null # a fraction of each voxel's λmax; null chooses it on held-out frames
drift: 128 # seconds; null keeps slow fluctuations
units: scan # or percent
overwrite: false
