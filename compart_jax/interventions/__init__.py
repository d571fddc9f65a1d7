"""One file for each intervention. Each uses only what a plug-in can: see docs/plugins.md."""
