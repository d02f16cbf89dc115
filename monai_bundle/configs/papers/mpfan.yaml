# MPFAN as its paper trains it. The paper gives no learning rate, Wiener window or sigma.
exclude_sources: [bohaju/brats, brisc/web]
output_dir: runs/mpfan
epochs: 100
batch_size: 32
learning_rate: 0.0003
pixels: 120
preprocessing: {_target_: scripts.transforms.filters.WienerSmooth, window: 3, sigma: 0.5}
ablation: null
dense: [2048, 512]
dropout: 0.4
norm: false
rank: null
network_def:
  _target_: scripts.networks.mpfan.MPFAN
  classes: $len(@classes)
  ablation: "@ablation"
  dense: "@dense"
  dropout: "@dropout"
  norm: "@norm"
  rank: "@rank"
+details: {network: MPFAN, ablation: "@ablation", dense: "@dense", dropout: "@dropout", norm: "@norm", rank: "@rank", window: "@preprocessing::window", sigma: "@preprocessing::sigma"}
