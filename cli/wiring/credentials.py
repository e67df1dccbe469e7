"""The kubeconfig's token, for --server. Importing this is slow, so it waits until a server asks."""

import asyncio

from history.errors import HistoryError, UnauthenticatedError
from ingest.kubernetes.client import bearer_token

_NEXT_STEP = 'pass --token "$(kubectl create token ACCOUNT -n NAMESPACE)", or set KUEUE_HISTORY_TOKEN'


def kubeconfig_token(kubeconfig: str | None, context: str | None) -> str:
    try:
        token = asyncio.run(bearer_token(kubeconfig, context))
    except HistoryError as error:
        raise UnauthenticatedError(f"the server asks for a token, but {error}.\nOr {_NEXT_STEP}") from None
    if not token:
        raise UnauthenticatedError(
            "the server asks for a token, and the kubeconfig gives none (a client certificate counts only "
            f"with the API server itself): {_NEXT_STEP}"
        )
    return token
