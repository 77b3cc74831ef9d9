# LPGD-LPGD as in the paper.
defaults: [lpgd_lpgd, _self_]

layers: plain
