# The first row of the table that compares the papers' mappers: depth is projected, and nothing is anticipated. The other
# mapper_* rows change only the mapper. All of them are driven by the policies of `frontier`, which have no weights.
_BASE_: frontier.yaml
ENV:
  SCENES: [generated:train_varied, generated:train, generated:train_homes]
MAPPER:
  METHOD: window
