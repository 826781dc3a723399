"""The paper's form, whose internal variables are scalars."""
