# Runs one table of the papers' experiments, and prints it. Run it again to resume.
# Each entry of a sweep stands for every combination of its values. "overlays" are files of configs/papers.
bundle_root: {_target_: scripts.location.bundle_root}
dataset_dir: data
output_dir: runs/sweeps
sweep: papers
overrides: {}  # for every run, as in --overrides "{'epochs': 5}"

sweeps:
  papers:
    - {overlays: [mpfan], split_column: [paper_split, split]}
    - {overlays: [pcnn], split_column: [paper_split, split], clahe: [true, false]}
    - {overlays: [mpfan tuned_mpfan], train_splits: [[train, val]], val_splits: [[]]}
    - {overlays: [pcnn tuned_pcnn], split_column: [paper_split, split]}
  mpfan_optimizers:  # the paper gives no learning rates
    - {overlays: [mpfan], optimizer_name: [adam, rmsprop]}
    - {overlays: [mpfan], optimizer_name: [sgd, adagrad], learning_rate: [0.01]}
    - {overlays: [mpfan], optimizer_name: [adadelta], learning_rate: [1.0]}
  mpfan_ablations:
    - {overlays: [mpfan], ablation: [null, one_branch, small_kernels, no_fusion, no_pooling, single_scale]}
    - {overlays: [mpfan], dropout: [0]}
    - {overlays: [mpfan], dense: [[1024, 256]]}
    - {overlays: [mpfan], optimizer_name: [sgd], learning_rate: [0.01]}
  pcnn_grid:
    - overlays: [pcnn]
      optimizer_name: [adam, rmsprop, sgd]
      learning_rate: [0.1, 0.01, 0.001, 0.0001]
      dropout: [0.25, 0.5, 0.75]
      clahe: [true, false]
  baselines:
    - {overlays: [mpfan densenet, pcnn densenet]}

run:
  - {_target_: scripts.errors.show_plainly}
  - _target_: scripts.papers.sweep.run_sweep
    sweeps: "@sweeps"
    sweep: "@sweep"
    bundle_root: "@bundle_root"
    output_dir: "@output_dir"
    dataset_dir: "@dataset_dir"
    overrides: "@overrides"
