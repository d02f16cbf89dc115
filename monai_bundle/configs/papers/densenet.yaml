# A stock MONAI network as a baseline, after mpfan.yaml or pcnn.yaml, whose data and recipe it takes.
output_dir: runs/densenet
network_def: {_target_: DenseNet121, spatial_dims: 2, in_channels: 3, out_channels: $len(@classes)}
details::network: DenseNet121
