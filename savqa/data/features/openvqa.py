"""OpenVQA's .npz files, one an image, given as files or as their folders."""

import os
from collections.abc import Iterator
from zipfile import BadZipFile

import numpy as np

from savqa.data.features.source import Entry, FeatureFiles, Malformed, Wanted
from savqa.data.photos import walk


class OpenVQA(FeatureFiles):
    layout = "openvqa"

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        given = [path.absolute() for path in self.paths]
        root, turned = os.path.commonpath([path if path.is_dir() else path.parent for path in given]), None
        for path in (file for one in given for file in (walk(one) if one.is_dir() else [one])):
            if path.suffix == ".npz" and wanted(name := path.relative_to(root).as_posix()):
                # A zip file lists its contents last, so a cut one is no zip file.
                with self.reading(str(path), _is_cut), np.load(path) as file:
                    keys = ("x", "bbox", *(("image_w", "image_h") if "image_w" in file else ("width", "height")))
                    if missing := [key for key in keys if key not in file]:
                        raise Malformed(f"it has the arrays {', '.join(file)}, and lacks {', '.join(missing)}")
                    x, boxes, width, height = (file[key] for key in keys)
                    if x.shape[0] != x.shape[1]:
                        turned = len(x) != len(boxes)
                    elif turned is None:  # VQA-v2's released files are [width, region], and GQA's are not.
                        turned = "image_w" in file
                    regions = self.regions(path, boxes, (width.item(), height.item()), x.T if turned else x)
                yield name, str(path), regions


def _is_cut(error: Exception) -> bool:
    return isinstance(error, EOFError) or (isinstance(error, BadZipFile) and "not a zip file" in str(error))
