# The processor's limits. docs/rules.md describes the keys; with none set, the rules that need no budget still run.
defaults: {}
