"""The usual script for optical flow, in which OpenCV reads every frame: flows.py OUT FILE…

It keeps only the sampled frames, where many scripts keep all and run out of memory.
"""

import sys
from itertools import count, pairwise

import cv2
import numpy as np
from sklearn.decomposition import PCA

out, *paths = sys.argv[1:]
search, videos = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST), []
for path in paths:
    capture, frames = cv2.VideoCapture(path), []
    rate = capture.get(cv2.CAP_PROP_FPS)
    for number in count():
        more, frame = capture.read()
        if not more:
            break
        if number == int(len(frames) * rate / 3 + 1e-6):
            grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
            frames.append(cv2.resize(grey, (256, 256), interpolation=cv2.INTER_AREA))
    fields = (search.calc(before, after, None) / 256 for before, after in pairwise(frames))
    videos.append(np.stack([cv2.resize(f, (16, 16), interpolation=cv2.INTER_AREA).ravel() for f in fields]))
pca = PCA(128).fit(np.concatenate(videos))
np.savez(out, fields=np.concatenate(videos), means=[pca.transform(steps).mean(0) for steps in videos])
