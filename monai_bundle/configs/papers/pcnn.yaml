# PCNN as its paper trains it. The paper gives no epochs, clip limit or tiles.
exclude_sources: [nickparvar/cheng, nickparvar/web, brisc/web]
output_dir: runs/pcnn
epochs: 20
batch_size: 8
learning_rate: 0.0001
pixels: 224
clahe: true
preprocessing:
  _target_: Compose
  transforms: [{_target_: scripts.transforms.filters.Clahe, _disabled_: $not @clahe, clip_limit: 2, tiles: 8}]
dropout: 0.5
shortcuts: false
network_def: {_target_: scripts.networks.pcnn.PCNN, classes: $len(@classes), dropout: "@dropout", shortcuts: "@shortcuts"}
+details: {network: PCNN, clahe: "@clahe", dropout: "@dropout", shortcuts: "@shortcuts"}
