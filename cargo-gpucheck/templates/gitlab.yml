# Checks the GPU tests on an ordinary runner, with no GPU.
gpucheck:
  image: rust:latest
  variables:
    CARGO_HOME: $CI_PROJECT_DIR/.cargo-home
    GPUCHECK_FOLDER: @FOLDER@
  cache:
    key: gpucheck-@KEY@
    paths: [.cargo-home, $GPUCHECK_FOLDER/target]
  script:
    - @INSTALL@
    - cd "$GPUCHECK_FOLDER"
    # If kernels are compiled at run time, run `cargo gpucheck setup` first.
    - cargo gpucheck@FLAGS@ --check-profile ci --junit "$CI_PROJECT_DIR/gpucheck.xml" --html "$CI_PROJECT_DIR/gpucheck.html"
  artifacts:
    when: always
    expose_as: gpucheck report
    paths: [gpucheck.html]
    reports:
      junit: gpucheck.xml
