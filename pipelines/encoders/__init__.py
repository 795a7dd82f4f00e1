"""The registry of encoders, by the name that `encoder = …` takes."""

from fusion.registry import Registry
from pipelines.encoders.aggregates import Mean, Sum
from pipelines.encoders.audio import AudioEncoder
from pipelines.encoders.cleora import Cleora
from pipelines.encoders.doc2vec import Doc2Vec
from pipelines.encoders.encoder import Encoder
from pipelines.encoders.flow import Flow
from pipelines.encoders.fused import Fused
from pipelines.encoders.image import ImageEncoder, Pixels
from pipelines.encoders.imported import Imported
from pipelines.encoders.ngrams import Ngrams, Tokens
from pipelines.encoders.paint import Paint
from pipelines.encoders.pca import PCA
from pipelines.encoders.sketch import Sketch
from pipelines.encoders.tabular import Tabular
from pipelines.encoders.text import TextEncoder
from pipelines.encoders.tfhub import TensorFlowHub
from pipelines.encoders.vggish import VGGish
from pipelines.encoders.word2vec import Word2Vec

_ALL: list[type[Encoder]] = [
    *(TextEncoder, Word2Vec, Ngrams, Doc2Vec, Tokens),
    *(ImageEncoder, Pixels, Flow, VGGish, AudioEncoder, TensorFlowHub),
    *(Cleora, Tabular, Imported, PCA, Sketch, Sum, Mean, Fused, Paint),
]
ENCODERS = Registry("encoders", Encoder, {encoder.name: encoder for encoder in _ALL})

__all__ = ["ENCODERS", "Encoder"]
