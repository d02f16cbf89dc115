# Our best recipe for MPFAN, after mpfan.yaml.
optimizer_name: muon
learning_rate: 0.002
weight_decay: 0.05
anneal: true
batch_size: 32
augment: true
label_smoothing: 0.05
mirror_at_test: true
dropout: 0.2
norm: true
rank: 128
dense: [512, 256]
guided: true
epochs: 45
