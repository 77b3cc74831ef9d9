bold: ??? # a scan (NIfTI, CIFTI, GIFTI, AFNI or a table), or a study: a folder or a pattern
out: ??? # a folder
subject: null # these five choose among the scans of a study: a label or a list of labels
session: null
task: null
run: null
space: null
tr: null # seconds; null reads the sidecar or the header
mask: null # null finds fMRIPrep's, or computes one
atlas: null # labels or maps, whose regions' series are deconvolved
confounds: null # a table with one row a frame, auto or none; null is none for one scan, and auto in a study
confound_columns: null # names, with * as a wildcard
events: null # a BIDS table of task timings, or auto
hrf: null # a table of seconds and response, or fit; null is the canonical HRF
lam: null # a fraction of each voxel's λmax; null chooses it on held-out frames
spatial: null # TV across neighbouring voxels: a number, auto or 0; null is auto for a volume, unless lam is given
drift: 128 # seconds; null keeps slow fluctuations
units: scan # or percent
find_outliers: true # keep dummy volumes and spikes out of the fit
header: null # whether a table's first row names its columns; null reads it from the file
decimal: null # a table's decimal mark, point or comma; null reads it from the file
overwrite: false # in a study, also changed
