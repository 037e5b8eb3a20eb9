site_name: bayeslogit
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - tables
plugins:
  - search
nav:
  - index.md
  - tutorial.md
  - Studies:
      - studies/trial.md
      - studies/cohort.md
      - studies/visits.md
      - studies/survey.md
      - studies/matched.md
      - studies/ordered.md
      - studies/prediction.md
      - studies/classifier.md
  - Reference:
      - api.md
      - command-line.md
      - equivalents.md
      - files-and-formulas.md
      - priors.md
      - choosing-a-model.md
      - report.md
      - results.md
      - questions.md
      - saved-models.md
      - groups.md
      - surveys.md
      - gaps.md
      - designs.md
      - large-data.md
  - How it works:
      - methods.md
      - speed.md
      - architecture.md
