# LPGD-Taut as in the paper.
defaults: [lpgd_taut, _self_]

layers: plain
