"""The CLI's `gc`, for one root or all roots, with or without a running daemon."""

from multica_client.resources.storage import GcResult
from multica_config import Profile

from ..storage import list_profile_roots, open_client
from .collection import collect_root


async def collect_garbage(
    profile: Profile, *, all_profiles: bool, dry_run: bool, artifacts_only: bool = False
) -> GcResult:
    roots = []
    for target in list_profile_roots(profile, all_profiles):
        async with open_client(target.profile) as client:
            roots.append(
                await collect_root(
                    target.root,
                    target.profile,
                    client,
                    dry_run=dry_run,
                    artifacts_only=artifacts_only,
                )
            )
    return GcResult(roots=roots)
