import gpubuild

gpubuild.register()
