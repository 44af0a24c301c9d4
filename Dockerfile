FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.txt README.md LICENSE ./
COPY gateway gateway
COPY schemas schemas
RUN python -m venv /opt/drover \
    && /opt/drover/bin/pip install --no-cache-dir --constraint requirements.txt .

FROM python:3.11-slim
# A new volume takes the owner of the directory that it is mounted on.
RUN groupadd --gid 10001 drover \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/drover --no-create-home drover \
    && install -d -m 0700 -o 10001 -g 10001 /var/lib/drover /var/cache/drover /etc/drover
COPY --from=build /opt/drover /opt/drover
ENV PATH=/opt/drover/bin:$PATH \
    XDG_CACHE_HOME=/var/cache \
    DROVER_DATA_DIR=/var/lib/drover \
    DROVER_LISTEN=0.0.0.0:9443
# By number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
EXPOSE 9443
ENTRYPOINT ["drover"]
CMD ["serve"]
