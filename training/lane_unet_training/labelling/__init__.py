"""Model-labelling: a teacher labels the frames of a recording."""
