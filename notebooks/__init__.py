"""The notebooks, shipped in the wheel as savqa.notebooks."""
