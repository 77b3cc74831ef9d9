# The F-FPN authors' networks for LoDoPaB: the defaults of `ffpn_paper` and `unrolled` in ct_lodopab.
regulariser: lodopab
unrolled_depth: 12
