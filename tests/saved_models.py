"""Small SavedModels that follow TensorFlow Hub's conventions."""

import shutil
import tempfile

import tensorflow as tf


def save(path, function, *shape, dtype=tf.float32):
    module = tf.Module()
    module.__call__ = tf.function(function, input_signature=[tf.TensorSpec(shape, dtype)])
    with tempfile.TemporaryDirectory() as plain:
        tf.saved_model.save(module, plain)
        shutil.copytree(plain, path)
    return module.__call__


def save_image_model(path):
    return save(path, lambda pictures: tf.reduce_mean(pictures, (1, 2)), None, 224, 224, 3)


def save_text_model(path):
    def lengths(texts):
        length = tf.cast(tf.strings.length(texts), tf.float32)[:, None]
        return {"length": length, "powers": tf.concat([length, length**2], 1)}

    return save(path, lengths, None, dtype=tf.string)


def save_sound_model(path):
    """Frames a waveform as VGGish does."""

    def loudness(waveform):
        frames = tf.signal.frame(tf.reduce_mean(tf.signal.frame(waveform, 400, 160) ** 2, 1), 96, 96)
        return frames[:, ::12]

    return save(path, loudness, None)
