FROM python:3.11-slim AS build
WORKDIR /source
COPY requirements.lock .
RUN python -m venv /opt/recallq && /opt/recallq/bin/pip install --no-cache-dir -r requirements.lock
COPY . .
RUN /opt/recallq/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home recallq && install -d -o recallq /models
COPY --from=build /opt/recallq /opt/recallq
ENV PATH=/opt/recallq/bin:$PATH XDG_CACHE_HOME=/models
USER 10001
VOLUME /models
HEALTHCHECK --interval=15s --timeout=10s --start-period=15m CMD ["recallq", "health"]
ENTRYPOINT ["recallq"]
CMD ["--help"]
