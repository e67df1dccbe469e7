ARG BASE=python:3.13-slim

FROM ${BASE} AS build
WORKDIR /source
COPY requirements.txt requirements-build.txt ./
RUN python -m venv /opt/kueue-history \
    && /opt/kueue-history/bin/pip install --no-cache-dir --no-deps --requirement requirements.txt \
    && pip install --no-cache-dir --no-deps --requirement requirements-build.txt
COPY . .
RUN pip wheel --no-cache-dir --no-deps --no-build-isolation --wheel-dir dist . \
    && /opt/kueue-history/bin/pip install --no-cache-dir --no-deps dist/*.whl

FROM ${BASE}
# The embedded Postgres needs its user to have a name and a home.
RUN groupadd --gid 65532 kueue-history \
    && useradd --uid 65532 --gid 65532 --create-home kueue-history
COPY --from=build /opt/kueue-history /opt/kueue-history
ENV PATH=/opt/kueue-history/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["kueue-history"]
CMD ["--help"]
