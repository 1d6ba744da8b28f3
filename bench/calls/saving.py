import joblib

from calls import row, scratch
from calls.quality import TEXT, exchanges, numbers
from dialstat import io, quality


def round_trips(model):
    path = scratch("model")

    def with_joblib():
        joblib.dump(model, path, compress=1)  # as ours is
        return joblib.load(path)

    return lambda: (io.save(model, path), io.load(path)), {"joblib": with_joblib}


def saving(kind):
    return "io.save", "io.load", f"quality.{kind}.to_dict", f"quality.{kind}.from_dict"


@row(*saving("QualityEstimator"), sizes=(1000, 10_000), unit="training exchanges")
def estimator(n):
    return round_trips(quality.QualityEstimator(text=TEXT).fit(*exchanges(n)))


@row(*saving("HybridHMM"), sizes=(10,), unit="features")
def hybrid(_):
    return round_trips(quality.HybridHMM().fit(*numbers(1000)))


@row(*saving("InteractionFeatures"), sizes=(10,), unit="columns")
def features(_):
    return round_trips(quality.InteractionFeatures().fit(*numbers(1000)))
