runs: outputs
out: null
overwrite: false
