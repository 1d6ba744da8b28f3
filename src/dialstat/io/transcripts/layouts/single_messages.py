"""A record a message, with the id of its dialogue. Without ids, the file is one dialogue."""

import numpy as np

from dialstat.io.transcripts._messages import Messages
from dialstat.io.transcripts._names import Options
from dialstat.io.transcripts._records import Records
from dialstat.io.transcripts._shapes import SAMPLE_SIZE, has_user, sample_of


def read(records: Records, options: Options) -> Messages | None:
    messages = records.values
    sample = sample_of(messages[:SAMPLE_SIZE])
    if not (options.names_a_message(sample) or has_user(sample, options)):
        return None
    if name := options.field("dialogue", sample):
        ids = [message.get(name) for message in messages]
        owners = np.arange(len(messages))
        return Messages(messages, owners, ids, records.place, order="loose", without=(name,))
    if options.dialogue or not {"content", "parts", "data"} & sample.keys():
        raise options.lacks("dialogue", sample)
    return Messages(messages, np.zeros(len(messages), np.intp), [0], records.place, order="loose")
