name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

concurrency: release

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }} # a host and a path, in lower case

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      version: ${{ steps.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Read the version
        id: version
        run: |
          version=$(python -c 'import tomllib; print(tomllib.load(open("pyproject.toml", "rb"))["project"]["version"])')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but pyproject.toml has version $version."
            exit 1
          fi
          if [ -z "$REGISTRY" ]; then
            echo "::error::Set the repository variable REGISTRY to where the image and the charts go."
            exit 1
          fi
          echo "version=$version" >> "$GITHUB_OUTPUT"
          echo "VERSION=$version" >> "$GITHUB_ENV"
      - name: Install the builder
        run: python -m pip install --constraint constraints.txt build
      - name: Build the wheel
        id: wheel
        run: python -m build --wheel --outdir dist/wheel
      - name: Package the charts
        id: charts
        run: |
          for chart in deploy/costboard*/; do
            sed -i "s|^  repository: \"\".*|  repository: $REGISTRY/costboard|" "$chart/values.yaml"
            helm package "$chart" --version "$VERSION" --app-version "$VERSION" --destination dist/charts
          done
      - name: Build the image, and see that it starts
        run: |
          docker build --tag costboard --label "org.opencontainers.image.version=$VERSION" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          test "$(docker run --rm costboard costboard --version)" = "$VERSION"
          docker save --output dist/image.tar costboard
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          retention-days: 7

  # The jobs that hold a credential run none of the project's code, and none of its dependencies'.
  registry:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: release
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - name: Push the image and the charts
        env:
          VERSION: ${{ needs.build.outputs.version }}
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          docker load --input image.tar
          docker tag costboard "$REGISTRY/costboard:$VERSION"
          docker push "$REGISTRY/costboard:$VERSION"
          for chart in charts/*.tgz; do
            helm push "$chart" "oci://$REGISTRY/charts"
          done

  github:
    needs: registry
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - name: Publish the release, with the wheel and the charts
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release create "$GITHUB_REF_NAME" wheel/*.whl charts/*.tgz --verify-tag --notes \
            "See [what has changed]($GITHUB_SERVER_URL/$GH_REPO/blob/$GITHUB_REF_NAME/CHANGELOG.md)."

  pypi:
    needs: registry
    if: vars.PUBLISH_TO_PYPI == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheel
