"""BLIP-VQA as it comes, through transformers.

python benchmarks/blip.py ask PHOTO QUESTION...       # as its documentation has it, once a question
python benchmarks/blip.py predict FILES OUT.json      # test-dev's answers, for `savqa score`
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import torch
from PIL import Image
from transformers import BlipForQuestionAnswering, BlipProcessor

NAME, PINNED = "Salesforce/blip-vqa-base", {"revision": "787b3d35d57e49572baabd22884b3d5a05acf072"}
processor = BlipProcessor.from_pretrained(NAME, local_files_only=True, **PINNED)
model = BlipForQuestionAnswering.from_pretrained(NAME, local_files_only=True, **PINNED)


def ask(photo: str, *questions: str) -> None:
    for question in questions:
        inputs = processor(Image.open(photo).convert("RGB"), question, return_tensors="pt")
        print(processor.decode(model.generate(**inputs, max_new_tokens=10)[0], skip_special_tokens=True))


@torch.no_grad()
def predict(files: str, out: str) -> None:
    """The same answers sooner: a photo is encoded once, and its questions of one length go together."""
    groups, found = defaultdict(lambda: defaultdict(dict)), []
    for key, entry in json.loads(Path(files, "testdev_balanced_questions.json").read_text()).items():
        ids = processor.tokenizer(entry["question"]).input_ids
        groups[entry["imageId"]][len(ids)][key] = ids
    for image, by_length in groups.items():
        photo = Image.open(Path(files, "images", f"{image}.jpg")).convert("RGB")
        seen = model.vision_model(processor(photo, return_tensors="pt").pixel_values)[0]
        for asked in by_length.values():
            read = model.text_encoder(torch.tensor([*asked.values()]), encoder_hidden_states=seen)[0]
            start, end = torch.full((len(asked), 1), model.decoder_start_token_id), processor.tokenizer.sep_token_id
            written = model.text_decoder.generate(
                input_ids=start, encoder_hidden_states=read, eos_token_id=end, pad_token_id=0, max_new_tokens=10
            )
            answers = processor.batch_decode(written, skip_special_tokens=True)
            found += [{"questionId": key, "prediction": answer} for key, answer in zip(asked, answers, strict=True)]
    Path(out).write_text(json.dumps(found))


{"ask": ask, "predict": predict}[sys.argv[1]](*sys.argv[2:])
