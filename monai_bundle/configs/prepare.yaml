# Lists a site's own images in dataset_dir/manifest.csv, splits them by patient, and reports leaks. See docs/data.md.
source: null  # the folder of the images
table: null  # a CSV file of labels; without one, they come from class folders or masks
dataset_dir: data
labels: {}  # what other label words mean, as in --labels "{'0': 'no_tumor', '1': 'tumor', 'unsure': 'skip'}"
segments: []  # the labels of DICOM SEG segments that are tumor, where their own words do not tell
sequence: null  # of the images whose names tell none
resplit: false  # ignore the splits that folders or the table give
held_out_share: 0.15  # of the patients, for val, and again for test
seed: 0

run:
  - {_target_: scripts.errors.show_plainly}
  - _target_: scripts.datasets.prepare.prepare
    source: "@source"
    table: "@table"
    dataset_dir: "@dataset_dir"
    labels: "@labels"
    segments: "@segments"
    sequence: "@sequence"
    resplit: "@resplit"
    held_out_share: "@held_out_share"
    seed: "@seed"
