name: pytest-skillopt
description: Gate the skills and prompts that a change can affect, and keep the result in one comment on the pull request.
inputs:
  suites:
    description: The folder that holds the suites.
    default: .
  baseline:
    description: >-
      `base` runs the suites that the change can affect, against the commit that it goes onto. `recorded` runs every
      suite against its baseline.json, as any event without a change does.
    default: base
  args:
    description: More arguments for pytest, such as `--skillopt-max-cost 2`. They are split as a shell would, but none runs.
    default: ""
  extras:
    description: The plugin's extras to install, such as `documents,bedrock`.
    default: ""
  requirements:
    description: A requirements file with what your own checks and conftest.py import.
    default: ""
  python-version:
    description: The Python that runs the gate.
    default: "3.13"
  comment:
    description: "`false` leaves no comment. A comment needs the permission `pull-requests: write`."
    default: "true"
  name:
    description: Tells apart the comments, caches and reports of several jobs.
    default: skills
runs:
  using: composite
  # Inputs reach a step only as variables, so that no text becomes part of a script.
  steps:
    - uses: actions/setup-python@v7
      with:
        python-version: ${{ inputs.python-version }}
    - name: Install
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
        REQUIREMENTS: ${{ inputs.requirements }}
      run: python -P -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}" ${REQUIREMENTS:+"--requirement=$REQUIREMENTS"}
    - uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/skillopt/.cache
        key: skillopt-${{ inputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: skillopt-${{ inputs.name }}-
    - name: Gate
      shell: bash
      env:
        INPUT_SUITES: ${{ inputs.suites }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_ARGS: ${{ inputs.args }}
      run: python -P -m pytest_skillopt.action gate
    - uses: actions/cache/save@v6
      if: always() # A red run has paid for its answers too.
      with:
        path: ${{ runner.temp }}/skillopt/.cache
        key: skillopt-${{ inputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
    - uses: actions/upload-artifact@v7
      if: ${{ !cancelled() }}
      with:
        name: ${{ inputs.name }}-reports-${{ github.run_attempt }}
        if-no-files-found: ignore
        path: |
          ${{ runner.temp }}/skillopt/index.html
          ${{ runner.temp }}/skillopt/*/*/report.*
          ${{ runner.temp }}/skillopt/*/*/artifacts
    - name: Comment
      if: ${{ !cancelled() && inputs.comment == 'true' }}
      shell: bash
      env:
        INPUT_NAME: ${{ inputs.name }}
        INPUT_TOKEN: ${{ github.token }} # The step that calls models never has it.
      run: python -P -m pytest_skillopt.action comment
