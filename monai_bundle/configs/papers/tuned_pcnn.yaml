# Our best recipe for PCNN, after pcnn.yaml.
optimizer_name: muon
learning_rate: 0.002
weight_decay: 0.05
anneal: true
batch_size: 32
augment: true
label_smoothing: 0.05
mirror_at_test: true
dropout: 0.2
shortcuts: true
epochs: 15
