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
find_outliers: true # keep dummy volumes and spikes out of the fit
header: null # whether a table's first row names its columns; null reads it from the file
decimal: null # a table's decimal mark, point or comma; null reads it from the file
overwrite: false
