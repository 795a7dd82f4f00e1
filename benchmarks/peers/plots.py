"""TABLE MODEL HOW [prepare]: plots to out.npy. `prepare` exports the model once, and is not timed."""

import csv
import sys
import time
from pathlib import Path

import numpy as np

table, name, how, *preparing = sys.argv[1:]
saved = Path("..", "exported", name.replace("/", "-") + how.split()[0])
FILES = {
    "onnx int8": "onnx/model_qint8_avx512_vnni.onnx",
    "openvino int8": "openvino/openvino_model_qint8_quantized.xml",
}
with Path(table).open(encoding="utf-8", newline="") as file:
    plots = [row["plot"] for row in csv.DictReader(file)]


def prepare():
    import sentence_transformers as st

    backend = how.split()[0]
    if not saved.exists():
        st.SentenceTransformer(name, backend=backend, model_kwargs={"export": True}).save_pretrained(
            str(saved)
        )
    if how == "onnx int8":
        st.export_dynamic_quantized_onnx_model(
            st.SentenceTransformer(str(saved), backend=backend), "avx512_vnni", str(saved)
        )
    if how == "openvino int8":
        calibration = Path("calibration")
        calibration.mkdir(exist_ok=True)
        with (calibration / "train.csv").open("w", encoding="utf-8", newline="") as out:
            csv.writer(out).writerows([["plot"], *([plot] for plot in plots)])
        model, rows = (
            st.SentenceTransformer(str(saved), backend=backend),
            (str(calibration), "default", "train", "plot"),
        )
        st.export_static_quantized_openvino_model(model, None, str(saved), *rows)


def encoder():
    if how == "fastembed":
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        # It reads the same ONNX export, which it need not fetch again.
        folder = Path(str(saved).replace("fastembed", "onnx"))
        TextEmbedding.add_custom_model(
            "it", PoolingType.MEAN, False, ModelSource(hf=name), 0, "onnx/model.onnx"
        )
        model = TextEmbedding("it", specific_model_path=str(folder))
        return lambda texts: np.array(list(model.embed(texts, batch_size=32)))
    import torch
    from sentence_transformers import SentenceTransformer

    if how.startswith("torch"):
        half = torch.float16 if torch.cuda.is_available() else torch.bfloat16
        return SentenceTransformer(name, model_kwargs={"torch_dtype": half} if "tuned" in how else {}).encode
    options = {"file_name": FILES[how]} if how in FILES else {}
    return SentenceTransformer(str(saved), backend=how.split()[0], model_kwargs=options).encode


if preparing:
    prepare()
else:
    encode, started = encoder(), time.perf_counter()
    np.save("out.npy", encode(plots))
    print(f"({len(plots) / (time.perf_counter() - started):.1f} rows/s")
